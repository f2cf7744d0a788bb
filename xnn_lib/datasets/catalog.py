"""The catalog of named datasets: their columns, origins and authors."""

from dataclasses import dataclass, field


@dataclass(frozen=True)
class DatasetSource:
    """One entry of the catalog.

    Attributes:
        target (str): The name of the target column.
        columns (tuple[str, ...]): The inputs that `load_dataset` returns, in order.
        origin (str): "openml:<id>", "uci:<id>" or "sklearn:<fetcher>".
        about (str): The prediction task, as a clause.
        credit (str): The authors and the license.
        categorical_columns (tuple[str, ...]): Columns whose numbers are category codes.
        group_column (str): The column that identifies a person who has several rows.
        is_matched_by_position (bool): The origin has the inputs in order, under other names.
        column_aliases (dict[str, str]): Maps the origin's column names to the catalog's.
        label_aliases (dict[str, str]): Maps the origin's class labels to the catalog's.
    """

    target: str
    columns: tuple[str, ...]
    origin: str
    about: str
    credit: str
    categorical_columns: tuple[str, ...] = ()
    group_column: str = ""
    is_matched_by_position: bool = False
    column_aliases: dict[str, str] = field(default_factory=dict)
    label_aliases: dict[str, str] = field(default_factory=dict)


def _split_names(text: str) -> tuple[str, ...]:
    return tuple(text.split())


_BANK_COLUMNS = _split_names("""age job marital education default balance housing loan contact day
    month duration campaign pdays previous poutcome""")
SOURCES = {
    "adult-full": DatasetSource(
        "income",
        _split_names("""age workclass fnlwgt education education-num marital-status occupation
            relationship race sex capital-gain capital-loss hours-per-week native-country"""),
        "openml:1590",
        "whether a person in the 1994 US census earned over 50,000 dollars a year",
        "Becker and Kohavi 1996, CC BY 4.0",
    ),
    "churn": DatasetSource(
        "Exited",
        _split_names("""CreditScore Geography Gender Age Tenure Balance NumOfProducts HasCrCard
            IsActiveMember EstimatedSalary"""),
        "openml:46911",
        "whether a customer left a bank",
        "Kaggle shrutimechlearn/churn-modelling, no licence stated",
        column_aliases={
            "country": "Geography",
            "products_number": "NumOfProducts",
            "credit_card": "HasCrCard",
            "active_member": "IsActiveMember",
        },
        label_aliases={"No": "0", "Yes": "1"},
    ),
    "blastchar": DatasetSource(
        "Churn",
        _split_names("""gender SeniorCitizen Partner Dependents tenure PhoneService MultipleLines
            InternetService OnlineSecurity OnlineBackup DeviceProtection TechSupport StreamingTV
            StreamingMovies Contract PaperlessBilling PaymentMethod MonthlyCharges TotalCharges"""),
        "openml:42178",
        "whether a customer left a telephone company",
        "IBM sample data, not openly licensed",
    ),
    "mushroom": DatasetSource(
        "class",
        _split_names("""cap-shape cap-surface cap-color bruises odor gill-attachment gill-spacing
            gill-size gill-color stalk-shape stalk-root stalk-surface-above-ring
            stalk-surface-below-ring stalk-color-above-ring stalk-color-below-ring veil-type
            veil-color ring-number ring-type spore-print-color population habitat"""),
        "openml:24",
        "whether a mushroom is edible or poisonous",
        "UCI Machine Learning Repository 1981, CC BY 4.0",
        column_aliases={"bruises%3F": "bruises"},
    ),
    "covertype": DatasetSource(
        "Cover_Type",
        (
            *_split_names("""Elevation Aspect Slope Horizontal_Distance_To_Hydrology
                Vertical_Distance_To_Hydrology Horizontal_Distance_To_Roadways Hillshade_9am
                Hillshade_Noon Hillshade_3pm Horizontal_Distance_To_Fire_Points"""),
            *(f"Wilderness_Area{i}" for i in range(1, 5)),
            *(f"Soil_Type{i}" for i in range(1, 41)),
        ),
        "sklearn:fetch_covtype",
        "which of seven kinds of forest covers a patch of land in Colorado",
        "Blackard 1998, CC BY 4.0",
        is_matched_by_position=True,
    ),
    "poker": DatasetSource(
        "CLASS",
        _split_names("S1 C1 S2 C2 S3 C3 S4 C4 S5 C5"),
        "uci:158",
        "which poker hand five cards make, from each card's suit (S) and rank (C)",
        "Cattral and Oppacher 2002, CC BY 4.0",
        categorical_columns=_split_names("S1 S2 S3 S4 S5"),
    ),
    "diabetes": DatasetSource(
        "readmitted",
        _split_names("""race gender age weight admission_type_id discharge_disposition_id
            admission_source_id time_in_hospital payer_code medical_specialty num_lab_procedures
            num_procedures num_medications number_outpatient number_emergency number_inpatient
            diag_1 diag_2 diag_3 number_diagnoses max_glu_serum A1Cresult metformin repaglinide
            nateglinide chlorpropamide glimepiride acetohexamide glipizide glyburide tolbutamide
            pioglitazone rosiglitazone acarbose miglitol troglitazone tolazamide examide
            citoglipton insulin glyburide-metformin glipizide-metformin glimepiride-pioglitazone
            metformin-rosiglitazone metformin-pioglitazone change diabetesMed"""),
        "openml:4541",
        "whether a patient with diabetes returned to hospital within 30 days, later, or never",
        "Clore, Cios, DeShazo and Strack 2014, CC BY 4.0",
        categorical_columns=_split_names(
            "admission_type_id discharge_disposition_id admission_source_id"
        ),
        group_column="patient_nbr",
    ),
    "higgs": DatasetSource(
        "class",
        (
            *_split_names("""lepton_pT lepton_eta lepton_phi missing_energy_magnitude
                missing_energy_phi"""),
            *(f"jet{i}{suffix}" for i in range(1, 5) for suffix in ("pt", "eta", "phi", "b-tag")),
            *_split_names("m_jj m_jjj m_lv m_jlv m_bb m_wbb m_wwbb"),
        ),
        "openml:23512",
        "whether a simulated particle collision produced a Higgs boson",
        "Whiteson 2014, CC BY 4.0",
    ),
    # Datasets like those that readers bring. Columns known only after the outcome are dropped:
    # the call's `duration` here, and Titanic's `boat` and `body`.
    "bank-marketing": DatasetSource(
        "y",
        tuple(name for name in _BANK_COLUMNS if name != "duration"),
        "openml:1461",
        "whether a bank's customer opened a deposit after a sales call",
        "Moro, Rita and Cortez 2014, CC BY 4.0",
        column_aliases={f"V{i}": name for i, name in enumerate(_BANK_COLUMNS, start=1)},
        label_aliases={"1": "no", "2": "yes"},
    ),
    "german-credit": DatasetSource(
        "class",
        _split_names("""checking_status duration credit_history purpose credit_amount savings_status
            employment installment_commitment personal_status other_parties residence_since
            property_magnitude age other_payment_plans housing existing_credits job num_dependents
            own_telephone foreign_worker"""),
        "openml:31",
        "whether a borrower was a good or a bad credit risk",
        "Hofmann 1994, CC BY 4.0",
    ),
    "titanic": DatasetSource(
        "survived",
        _split_names("pclass sex age sibsp parch fare cabin embarked home.dest"),
        "openml:40945",
        "whether a passenger survived the Titanic",
        "Harrell and Cason, Vanderbilt Biostatistics",
    ),
    "dry-bean": DatasetSource(
        "Class",
        _split_names("""Area Perimeter MajorAxisLength MinorAxisLength AspectRation Eccentricity
            ConvexArea EquivDiameter Extent Solidity roundness Compactness ShapeFactor1
            ShapeFactor2 ShapeFactor3 ShapeFactor4"""),
        "uci:602",
        "which of seven varieties a bean is, from its shape",
        "Koklu and Ozkan 2020, CC BY 4.0",
        column_aliases={"AspectRatio": "AspectRation"},
    ),
    "california-housing": DatasetSource(
        "MedHouseVal",
        _split_names("MedInc HouseAge AveRooms AveBedrms Population AveOccup Latitude Longitude"),
        "sklearn:fetch_california_housing",
        "the median house value of a Californian district in 1990",
        "Pace and Barry 1997",
    ),
}
SOURCES = {"adult": SOURCES["adult-full"], **SOURCES}
